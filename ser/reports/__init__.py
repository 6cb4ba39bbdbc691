"""Results as pages, terminal tables and W&B dashboards."""
