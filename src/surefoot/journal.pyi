from journal import *
