"""Who must approve what. No rule approves anything."""
