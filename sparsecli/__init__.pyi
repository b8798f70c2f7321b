from .api.classify import classify as classify
from .api.classify import train_classifier as train_classifier
from .api.compare import compare as compare
from .api.deblur import deblur as deblur
from .api.decode import decode as decode
from .api.degrade import degrade as degrade
from .api.denoise import denoise as denoise
from .api.encode import encode as encode
from .api.estimate_noise import NoiseEstimate as NoiseEstimate
from .api.estimate_noise import estimate_noise as estimate_noise
from .api.extract import extract as extract
from .api.files import load as load
from .api.files import save as save
from .api.inpaint import inpaint as inpaint
from .api.lasso_path import lasso_path as lasso_path
from .api.learn import learn as learn
from .api.preprocess import preprocess as preprocess
from .api.show import show as show
from .api.upscale import upscale as upscale
from .errors import SparsecliError as SparsecliError
from .errors import SparsecliWarning as SparsecliWarning
from .records.kinds import Classifier as Classifier
from .records.kinds import Codes as Codes
from .records.kinds import Dictionary as Dictionary
from .records.kinds import Model as Model
from .records.kinds import Patches as Patches

__version__: str
