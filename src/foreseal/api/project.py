from foreseal.api.analysing import Analysing
from foreseal.api.evidencing import Evidencing
from foreseal.api.keeping import Keeping
from foreseal.api.planning import Planning


class Project(Planning, Analysing, Evidencing, Keeping):
    """A registry and everything that can be done with it, one method for each command."""
