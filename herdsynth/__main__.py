from herdsynth.cli import main

raise SystemExit(main())
