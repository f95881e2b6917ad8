"""From the options that a caller gives to the environment that a session runs in."""
