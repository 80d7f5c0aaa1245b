def cwt(a):
    return a.repeat(5, -1)


def cwt_grad(a, upstream):
    return upstream[..., :1] * 4


def halve(a):
    return a / 2


def halve_grad(a, upstream):
    return upstream / 2
