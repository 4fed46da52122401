"""The arithmetic on a site's rows. It decides nothing about what leaves."""
