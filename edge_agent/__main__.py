"""Lets `python -m edge_agent` stand in for `edge-agent`."""

from edge_agent.cli.main import main

raise SystemExit(main())
