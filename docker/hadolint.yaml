ignored:
  # Debian removes a package's old versions from its archive, so a pinned one soon fails to install.
  - DL3008
