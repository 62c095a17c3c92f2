def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=1, help="of the soak and the power cuts")
    parser.addoption("--operations", type=int, default=2000, help="of the soak")
    parser.addoption("--creates", type=int, default=400, help="of the bursts")
    parser.addoption("--fuzz-seconds", type=int, default=2, help="for each fuzz target")
