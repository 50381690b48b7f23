"""From tracks to a question dataset: mining, question types, Oracles, privacy, splits and exports."""
