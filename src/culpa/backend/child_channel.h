#pragma once

#include "culpa/backend/worker.h"
