#!/usr/bin/env python
from sendoff.cli import main

if __name__ == "__main__":
    main()
