from turnkeeper_ops.cli import main

main()
