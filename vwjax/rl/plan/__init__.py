"""What a training run needs of each device, found without weights or a GPU."""
