from playgate_cli.main import main

raise SystemExit(main())
