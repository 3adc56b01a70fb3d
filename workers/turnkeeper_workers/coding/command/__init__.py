"""The command kind: one supervised process."""
