"""The kinds of run that supervise coding agents: command, job and plan."""
