;;; flan-mode.el --- Edit a running Flan program  -*- lexical-binding: t; -*-

;; Version: 0.1.0
;; Package-Requires: ((emacs "28.1") (eglot "1.9"))
;; Keywords: languages, lisp
;; SPDX-License-Identifier: MIT

;;; Commentary:

;; A major mode for Flan, with SLY's keys.  All knowledge of the language but
;; its tokens and indentation is in the server, which Eglot starts:
;;
;;   (add-hook 'flan-mode-hook #'eglot-ensure)

;;; Code:

(require 'flan-break)
(require 'flan-eval)
(require 'flan-heap)
(require 'flan-indent)
(require 'flan-repl)
(require 'flan-run)
(require 'flan-save)
(require 'flan-syntax)
(require 'flan-watch)

(defvar flan-mode-map
  (let ((map (make-sparse-keymap)))
    (define-key map (kbd "C-c C-r") #'flan-run)
    (define-key map (kbd "C-c C-t") #'flan-test)
    (define-key map (kbd "C-c C-a") #'flan-attach)
    (define-key map (kbd "C-c C-c") #'flan-redefine-form)
    (define-key map (kbd "C-x C-e") #'flan-eval-last-sexp)
    (define-key map (kbd "C-c RET") #'flan-expand)
    (define-key map (kbd "C-c C-z") #'flan-repl)
    (define-key map (kbd "C-c C-w") #'flan-watch)
    (define-key map (kbd "C-c C-u") #'flan-heap)
    (define-key map (kbd "C-c C-b") #'flan-pause)
    (define-key map (kbd "C-c C-d") #'flan-break)
    (define-key map (kbd "C-c C-l") #'flan-rerun)
    map)
  "Keymap for `flan-mode'.")

;;;###autoload
(define-derived-mode flan-mode prog-mode "Flan"
  "Major mode for editing Flan, and the running program that it was built into."
  (flan--set-up-syntax)
  (setq-local font-lock-defaults '(flan-font-lock-keywords)
              indent-line-function #'flan-indent-line
              indent-tabs-mode nil
              electric-pair-skip-whitespace 'chomp
              electric-pair-open-newline-between-pairs nil
              mode-line-process '(:eval (flan--mode-line))
              imenu-generic-expression
              (mapcar (pcase-lambda (`(,title ,_ . ,definers))
                        (list title (concat "^" (apply #'flan--definition-regexp definers)) 2))
                      flan--definitions)))

;;;###autoload
(add-to-list 'auto-mode-alist '("\\.flan\\'" . flan-mode))

;;;###autoload
(add-to-list 'interpreter-mode-alist '("flan" . flan-mode))

(provide 'flan-mode)
;;; flan-mode.el ends here
