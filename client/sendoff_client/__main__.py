from sendoff_client.cli import main

raise SystemExit(main())
