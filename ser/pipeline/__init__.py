"""Parts joined into one module, and fitted: trunk, method, tuning and fusion."""
