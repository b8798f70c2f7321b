"""From patches and images to codes and back, and pictures of atoms."""
