from ser.cli import command

raise SystemExit(command())
