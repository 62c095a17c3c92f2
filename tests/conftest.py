def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=1, help="of the soak, power cuts and fuzzing")
    parser.addoption("--operations", type=int, default=2000, help="of the soak")
    parser.addoption("--fault-every", type=int, default=25, help="operations of the soak")
    parser.addoption("--creates", type=int, default=400, help="of the bursts")
    parser.addoption("--fuzz-seconds", type=int, default=2, help="for each fuzz target")
