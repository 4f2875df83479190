"""`python -m sen12builder`."""

from sen12builder.cli import main

if __name__ == "__main__":
    main()
