"""What must not happen twice within a turn: calls, children, waits and approvals. It knows no agent framework."""
