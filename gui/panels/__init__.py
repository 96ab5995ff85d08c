"""What stands around the maps: the banner, the inspector, the plots and the status line."""
