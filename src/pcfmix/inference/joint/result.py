class JointFits:
    @staticmethod
    def of(s, labels, reasons): return s
