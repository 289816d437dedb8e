// A child of the self-test: it runs one rank of a case, or all of them in threads.
#ifndef PARTCCL_TOOLS_INFO_SELF_TEST_RANK_H
#define PARTCCL_TOOLS_INFO_SELF_TEST_RANK_H

int rank_main(const char *child_number);

#endif
