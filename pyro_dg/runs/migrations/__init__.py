"""The only place that knows older formats. A run is migrated in memory as it is opened."""
