def pytest_addoption(parser):
    parser.addoption("--trials", type=int, default=6, help="for each seeded property test")
