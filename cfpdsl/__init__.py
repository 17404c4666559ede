"""What if my RL agent had also cared about this?"""
