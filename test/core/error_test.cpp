#include <cerrno>
#include <thread>

#include "support/sandbox.h"

namespace {

using Errors = Sandbox;

TEST_F(Errors, GiveTheirCodeKeepTheirTextAndWarn) {
  const Output output = RunInChild([] {
    EXPECT_STREQ(error_text_of_process(), "");
    EXPECT_EQ(FAIL(ncclInvalidArgument, "rank %d is out of range", 9), ncclInvalidArgument);
    EXPECT_STREQ(error_text_of_thread(), "rank 9 is out of range");
    EXPECT_STREQ(error_text_of_process(), "rank 9 is out of range");
  });
  EXPECT_CONTAINS(output.err, " error_test.cpp:");
  EXPECT_CONTAINS(output.err, " NCCL WARN rank 9 is out of range\n");
}

TEST_F(Errors, OfTheSystemAreDescribedEvenWithTheLogOff) {
  Set("NCCL_DEBUG", "NONE");
  RunInChild([] {
    errno = EDOM;
    EXPECT_EQ(FAIL_SYSTEM(EMFILE, "cannot open it"), ncclSystemError);
    EXPECT_EQ(errno, EDOM);
    EXPECT_STREQ(error_text_of_process(), "cannot open it: Too many open files");
  });
}

TEST_F(Errors, MayQuoteTheOneBeforeAndAreCutToFit) {
  RunInChild([] {
    (void)FAIL(ncclSystemError, "the cause");
    (void)FAIL(ncclRemoteError, "rank 1 failed: %s", error_text_of_thread());
    EXPECT_STREQ(error_text_of_thread(), "rank 1 failed: the cause");
    (void)FAIL_SYSTEM(EIO, "%s", std::string(5000, 'x').c_str());
    EXPECT_EQ(error_text_of_process(), std::string(ERROR_TEXT_BYTES - 1, 'x'));
  });
}

TEST_F(Errors, OfAnotherThreadChangeNoTextThatThisOneHolds) {
  RunInChild([] {
    (void)FAIL(ncclInvalidUsage, "mine");
    const char *held = error_text_of_process();
    std::thread([] { (void)FAIL(ncclInvalidUsage, "theirs"); }).join();
    EXPECT_STREQ(held, "mine");
    EXPECT_STREQ(error_text_of_thread(), "mine");
    EXPECT_STREQ(error_text_of_process(), "theirs");
  });
}

}  // namespace
