"""Where events come from: the wrappers that raise some, and the map and code behind each."""
