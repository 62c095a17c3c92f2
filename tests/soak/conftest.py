def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=1)
    parser.addoption("--operations", type=int, default=2000)
