"""An episode as a person reads it: its turns, why it got its reward, and its pictures."""
