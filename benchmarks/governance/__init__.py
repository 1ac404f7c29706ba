"""What each framework does when a team of agents goes wrong. See docs/comparison.md.

A framework's module has:

    run(scene)      builds the scene's team in that framework's own way, and gives the lead's answer
    mutate(scene)   has a child `scene.write` to `scene.shared`, and gives what the parent then sees
    OPTIONS         by case, what might help; `scene.option` counts from 1, and is 0 for the defaults
    LACKS           by case, a concept that the framework does not have, and so cannot get wrong
    STOPS           the exceptions with which it ends a run on purpose
"""
