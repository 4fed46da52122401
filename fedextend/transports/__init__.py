"""Ways to move messages between the coordinator and the sites. They know no method."""
