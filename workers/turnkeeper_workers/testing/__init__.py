"""For test suites: the engine moved by hand, and the crash test of users' agents."""
