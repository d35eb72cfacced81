from .benchmarking import bench as bench
from .checking import check as check
from .comparing import compare as compare
from .peers import Peer as Peer
from .results import Benchmark as Benchmark
from .results import Comparison as Comparison
