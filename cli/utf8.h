#pragma once

#include "support/utf8.h"
