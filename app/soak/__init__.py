"""Workers on Postgres: a soak under faults, throughput, and the time to take over."""
