"""A result arranged for reading. Nothing here touches the database, so pages and the offline report share it all."""
