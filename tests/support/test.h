#pragma once

// The one header that a test includes.

#include "tests/support/files.h"
#include "tests/support/libraries.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"
#include "tests/support/recording.h"
