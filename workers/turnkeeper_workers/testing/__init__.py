"""The engine moved by hand, and the crash test. It is private: import `crash_test` from `turnkeeper_workers`."""
