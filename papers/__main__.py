"""Run every reproduction, or those named."""

from .report import main

raise SystemExit(main())
