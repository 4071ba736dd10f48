"""`python -m trustream`."""

from trustream.cli import main

if __name__ == "__main__":
    main()
