"""The coordinator: schema agreement, rounds, sums and traffic."""
