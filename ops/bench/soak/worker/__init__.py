"""What the soak's workers load. All but `loop` and the mutants also run on the first release."""
