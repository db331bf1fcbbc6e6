import math


def power(speed, load):
    return math.sin(speed) * (1 + load**2)
