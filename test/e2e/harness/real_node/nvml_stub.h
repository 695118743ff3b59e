// What the two halves of the stub NVML share. nvml.py sets the variables that describe the cards.

#pragma once

#include <stdbool.h>

enum {
  kSuccess = 0,
  kInvalidArgument = 2,
  kNotSupported = 3,
  kNotFound = 6,
  kInUse = 19,
  kInsufficientResources = 23,
};

enum { kMaxCards = 16 };

struct Profile {
  unsigned slices;  // Of the multiprocessors.
  unsigned size;    // In slices of memory.
  unsigned mib;
  unsigned multiprocessors;
  unsigned starts;  // A bit for each slice of memory at which an instance may start.
};

// Every handle points to one. A GPU instance, its only compute instance and its MIG device are the same.
struct Device {
  unsigned card;
  const struct Profile* profile;  // Null for a whole card.
  unsigned start;
  bool has_compute_instance;
};

struct Device* CardAt(unsigned index);
unsigned Setting(const char* name);

static inline int Put(unsigned* out, unsigned value) {
  *out = value;
  return kSuccess;
}

int nvmlDeviceGetUUID(const struct Device* device, char* out, unsigned size);
