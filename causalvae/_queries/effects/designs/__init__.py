"""Studies that identify an effect by how the cause was assigned: a start in time, a cutoff; and time to an event."""
