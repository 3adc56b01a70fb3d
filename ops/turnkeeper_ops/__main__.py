"""The entry point of the `turnkeeper` command."""

import gc


def main() -> None:
    # Imports make few cycles, and at Python's default the collector goes over their objects hundreds of times.
    gc.set_threshold(100_000)
    from turnkeeper_ops import cli

    try:
        cli.main()
    finally:
        gc.freeze()  # Nor is there any use in collecting on the way out.


if __name__ == "__main__":
    main()
