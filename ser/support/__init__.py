"""What every layer may use: files, threads, devices, settings and messages."""
